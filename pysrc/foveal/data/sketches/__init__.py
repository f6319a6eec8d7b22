"""Readers of drawings, as strokes and as bitmaps."""
