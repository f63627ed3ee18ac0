import json

import tensorflow as tf

op = tf.load_op_library("./op.so").scaled_row_sum
x = tf.placeholder(tf.float32, (2, 3))
outputs = [op(x), op(x, factor=-1)]
refused = False
try:
    op(tf.zeros(3))
except ValueError:
    refused = True
values = tf.Session().run(outputs, {x: [[1, 2, 3], [4, 5, 6]]})
print(json.dumps([[value.tolist() for value in values], outputs[0].shape.as_list(), refused]))
