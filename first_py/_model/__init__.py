"""The trend: a sparse sum of products of one-column shapes, grown by least squares."""
