"""What can be had without federating."""

from fcpfl_app.recognition.method import Method

FINETUNED = Method("finetuned", "The warm-up alone", training="warm-up")
LOCAL = Method(
    "local", "Each site alone, after any warm-up on the coordinator's speech", sharing="site"
)
ALONE = Method(
    "alone",
    "The pre-trained model and one site's own speech, nothing else",
    sharing="site",
    warms_up=False,
    fewest_steps=20,  # as `fcpfl adapt` takes, or a small site would lose for want of training
)
CENTRALISED = Method("centralised", "All sites' speech pooled (simulation only)", training="pooled")
