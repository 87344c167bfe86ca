"""The multilayer perceptron, and the same network with evolved starting weights."""
