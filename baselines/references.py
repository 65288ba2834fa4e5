"""What can be had without federating."""

from fcpfl_app.method import Method

FINETUNED = Method("finetuned", "The coordinator's warm-up alone", training="warm-up")
