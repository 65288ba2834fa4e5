"""The Whisper family: an encoder, and a decoder that writes one token at a time."""
