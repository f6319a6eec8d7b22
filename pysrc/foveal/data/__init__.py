"""Reading labelled data. `formats.read` recognises a format and gives a `dataset.Dataset`.

Nothing is imported here, because prediction uses the decoders and should not wait for the readers.
"""
