"""One reader for each input format. Each returns an `ImageSource` or a `TableSource`."""
