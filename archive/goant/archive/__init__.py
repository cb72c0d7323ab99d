"""The Mental Map: a quality-diversity archive with one elite formula per niche."""
