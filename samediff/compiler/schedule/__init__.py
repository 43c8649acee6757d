"""When and where each stage runs: regions, layouts, tiles, copies and memory."""
