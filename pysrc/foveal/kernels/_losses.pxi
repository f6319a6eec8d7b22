# Bindings to csrc/loss/.
