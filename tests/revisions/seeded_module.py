from torch import nn


class Net(nn.Sequential):
    def __init__(self, channels, classes):
        super().__init__(nn.Flatten(), nn.LazyLinear(classes), nn.Softmax(1))
