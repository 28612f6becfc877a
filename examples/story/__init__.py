"""Six months of an invented conversation, for `ebbing demo`. The wheel holds it as `ebbing.story`."""
