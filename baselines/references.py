"""What can be had without federating."""

from fcpfl_app.method import Method

FINETUNED = Method("finetuned", "The coordinator's warm-up alone", training="warm-up")
LOCAL = Method("local", "Each site alone, from the same warm-up", sharing="site")
CENTRALISED = Method("centralised", "All sites' speech pooled (simulation only)", training="pooled")
