"""The run config: its keys, presets and layers."""
