"""Tables, arrays and images into a feature store."""
