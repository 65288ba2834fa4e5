"""The libraries that only some commands need."""

from importlib.util import find_spec

from fcpfl_app.base.errors import InputError

_MODULES = {
    "onnx": ("onnx", "onnxscript", "onnxruntime"),
    "tensorboard": ("tensorboard",),
    "mlflow": ("mlflow",),
}


def require(extra: str, use: str) -> None:
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise InputError(
            f"{use} needs {missing[0]}. In fcpfl's folder, run pip install '.[{extra}]'."
        )
