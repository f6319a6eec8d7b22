# Bindings to csrc/image/.
