"""Three thin doors to one engine, and the results that they return."""
