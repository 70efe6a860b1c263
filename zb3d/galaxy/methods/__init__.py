"""The methods text of a galaxy or a batch: what was done, in prose, with references."""
