"""The arrays that a request lets go back with its reply."""

from collections.abc import Mapping

from fcpfl_app.base.values import Weights

Shape = tuple[int | range, ...]  # a range where the length depends on the data, as a tree's does
Shapes = Mapping[str, Shape]


def up_to(most: int) -> range:
    return range(most + 1)


def fit(arrays: Weights, shapes: Shapes) -> bool:
    """Whether these are exactly the arrays named, and plain numbers in those shapes."""
    return arrays.keys() == shapes.keys() and all(
        array.dtype.kind in "fi"
        and array.ndim == len(shapes[name])
        and all(
            length in wanted if isinstance(wanted, range) else length == wanted
            for length, wanted in zip(array.shape, shapes[name], strict=True)
        )
        for name, array in arrays.items()
    )


def exact(shape: Shape) -> tuple[int, ...]:
    lengths = tuple(length for length in shape if isinstance(length, int))
    if len(lengths) < len(shape):
        raise ValueError("Arrays whose length depends on the data cannot be summed.")
    return lengths
