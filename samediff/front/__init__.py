"""The methods of SameDiff, by topic."""
