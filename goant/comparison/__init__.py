"""The implementation of `goant compare`: many searches, measured in the same way."""
