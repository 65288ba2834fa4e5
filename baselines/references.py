"""What can be had without federating."""

from fcpfl_app.recognition.method import Method

FINETUNED = Method("finetuned", "The warm-up alone", training="warm-up")
LOCAL = Method(
    "local", "Each site alone, after any warm-up on the coordinator's speech", sharing="site"
)
CENTRALISED = Method("centralised", "All sites' speech pooled (simulation only)", training="pooled")
