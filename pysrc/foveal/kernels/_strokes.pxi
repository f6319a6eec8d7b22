# Bindings to csrc/strokes/.
