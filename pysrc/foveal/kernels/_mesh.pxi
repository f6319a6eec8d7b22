# Bindings to csrc/mesh/.
