"""What the importers of other frameworks' graphs share."""
