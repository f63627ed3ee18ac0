import os

from keras.layers import Layer


class Scale(Layer):
    def build(self, shape):
        self.factor = self.add_weight(name="factor", shape=shape[1:], initializer="ones")

    def call(self, x):
        assert os.listdir("/sys/class/net") == ["lo"], "A model's code must have no network."
        return x * self.factor
