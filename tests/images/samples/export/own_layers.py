from keras.layers import Layer


class Scale(Layer):
    def build(self, shape):
        self.factor = self.add_weight(name="factor", shape=shape[1:], initializer="ones")

    def call(self, x):
        return x * self.factor
