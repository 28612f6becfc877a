"""What a new statement does to older memories."""
