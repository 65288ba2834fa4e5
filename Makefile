PYTHON ?= python3
BIN := .venv/bin
# Tests start many processes, and without bytecode each would compile the app again.
# Numba would spend longer optimising librosa than the tests spend in it.
TESTING := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= NUMBA_OPT=0

.PHONY: install demo bench gpu test test-slow test-faults lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[demo,screening,onnx,tensorboard,mlflow,dev]'
	touch $@

demo: install
	$(BIN)/fcpfl demo

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# It needs no download, and is stopped after eight minutes in all.
gpu:
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch sees no GPU.')"
	HF_HUB_OFFLINE=1 timeout 460 sh -c '$(BIN)/pytest tests/speech/test_gpu.py; tests=$$?; $(BIN)/python -m benchmarks.gpu && exit $$tests'

test: install
	$(TESTING) $(BIN)/pytest --numprocesses 2 --dist loadgroup

test-slow: install
	$(TESTING) $(BIN)/pytest --numprocesses 2 --dist loadgroup -m slow

test-faults: install
	$(TESTING) $(BIN)/pytest --numprocesses 2 --dist loadgroup -m faults

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
