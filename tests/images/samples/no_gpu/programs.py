"""Small programs that were written for a GPU. Each returns its distance from the right numbers."""

import forks
import numpy as np
import references as ref
import tensorflow
from graphs import VERSION, as_on_a_gpu, tf

CASES = {}
ONES = [1, 1, 1, 1]


def case(since=(0, 12), before=(3,)):
    def add(function):
        if since <= VERSION < before:
            CASES[function.__name__] = function
        return function

    return add


def pinned_sum(device):
    with tf.device(device):
        values = tf.Variable([1.0, 2.0, 3.0], name="values")
        return tf.reduce_sum(values, name="total")


def off(session, total, expected=6):
    session.run(tf.global_variables_initializer())
    return abs(float(session.run(total)) - expected)


@case()
def pins_in_every_spelling():
    spellings = ["/gpu:0", "gpu:1", "/device:GPU:3", "/job:localhost/replica:0/task:0/GPU:0"]
    spellings += [lambda op: "/gpu:2", tf.DeviceSpec(device_type="GPU")]
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=False)) as session:
        session.run(tf.constant(1))  # The pins come after the Session's first step.
        return off(session, tf.add_n([pinned_sum(one) for one in spellings]), 36)


@case()
def pins_in_a_meta_graph():
    with tf.Graph().as_default():
        pinned_sum("/gpu:0")
        tf.train.export_meta_graph("pinned.meta")
    with tf.Graph().as_default() as graph, tf.Session() as session:
        tf.train.import_meta_graph("pinned.meta")
        assert graph.get_operation_by_name("total").device == "/device:GPU:0"
        return off(session, "total:0")


@case()
def pins_on_a_server_of_this_process():
    with tf.Graph().as_default():
        server = tf.train.Server.create_local_server()
        return off(tf.Session(server.target), pinned_sum("/gpu:0"))


@case((1, 4), (2, 15))
def pins_in_an_estimator():
    def model(features, mode):
        with tf.device("/gpu:0"):
            y = tf.nn.max_pool(features["x"], [1, 1, 2, 2], [1, 1, 2, 2], "VALID", data_format="NCHW")
            loss = tf.reduce_sum(y) * tf.get_variable("w", initializer=1.0)
            step = tf.train.GradientDescentOptimizer(0.5).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    config = tf.estimator.RunConfig(session_config=tf.ConfigProto(allow_soft_placement=False))
    estimator = tf.estimator.Estimator(model, "model", config)
    estimator.train(lambda: {"x": tf.ones((1, 1, 4, 4))}, steps=2)
    return abs(float(estimator.get_variable_value("w")) + 3)


@case((1, 8))
def pins_in_eager_execution():
    if VERSION >= (2,):
        tf.config.set_soft_device_placement(False)
    else:
        tf.enable_eager_execution()
    with tf.device("GPU:1"):
        value = tf.constant([1.0, 2.0]).gpu() * 2
    if VERSION >= (1, 14):

        @tensorflow.function
        def add(x):
            with tf.device("/gpu:0"):
                return x + 1

        value = add(value) - 1
    return abs(float(tf.reduce_sum(value)) - 6)


@case((2, 14))
def a_mirrored_strategy_names_its_cards():
    strategy = tensorflow.distribute.MirroredStrategy(["/gpu:0", "/gpu:1"])
    with strategy.scope():
        weight = tensorflow.Variable(0.0, aggregation=tf.VariableAggregation.SUM)

    def step():
        replica = tensorflow.distribute.get_replica_context()
        weight.assign_add(replica.all_reduce("sum", tf.cast(replica.replica_id_in_sync_group + 1, "float32")))

    tensorflow.function(lambda: strategy.run(step))()
    return abs(float(weight.numpy()) - 6)


@case((1, 4))
def towers_add_their_gradients():
    if VERSION >= (1, 13):
        from tensorflow.python.ops import nccl_ops as nccl
    else:
        from tensorflow.contrib import nccl
    with tf.Graph().as_default(), tf.Session() as session:
        return off(session, nccl.all_sum([pinned_sum("/gpu:0"), pinned_sum("/gpu:1")])[1], 12)


@case()
def seeds_and_names_are_those_of_a_gpu():
    def draw():
        with tf.Graph().as_default(), tf.Session() as session:
            tf.set_random_seed(1)
            y = tf.nn.conv2d(tf.ones((1, 1, 3, 3)), ref.random(1, 1, 1, 1), ONES, "SAME", data_format="NCHW")
            assert y.name == "Conv2D:0"
            return session.run(tf.random_uniform([3]))

    with as_on_a_gpu():
        expected = draw()
    return ref.distance([draw()], [expected])


@case((1, 4))
def a_checkpoint_with_branches_and_a_loop_trains_on():
    """The graph is a GPU's, with its optimiser. The same one with its channels last is the reference."""
    x, results = ref.random(4, 2, 6, 6), []
    kernel = ref.random(3, 3, 2, 2)
    for layout, order in (("NCHW", [0, 1, 2, 3]), ("NHWC", [0, 2, 3, 1])):
        with tf.Graph().as_default(), as_on_a_gpu():
            training = tf.placeholder(tf.bool, (), "training")
            w, scale = tf.Variable(kernel, name="w"), tf.Variable([1.0, 2.0])

            def again(n, y, layout=layout, w=w):
                return n + 1, tf.nn.conv2d(y, w, ONES, "SAME", data_format=layout)

            y = tf.while_loop(lambda n, y: n < 2, again, [0, tf.constant(x.transpose(order))])[1]

            def normal(*averages):
                options = {"data_format": layout, "is_training": not averages}  # noqa: B023
                return tf.nn.fused_batch_norm(y, scale, scale, *averages, **options)[0]  # noqa: B023

            z = tf.cond(training, normal, lambda: normal([0.0, 1.0], [1.0, 2.0]))
            loss = tf.reduce_mean(tf.sin(z), name="loss")
            tf.train.GradientDescentOptimizer(0.1).minimize(loss, name="step")
            tf.train.export_meta_graph("net.meta")
        with tf.Graph().as_default(), tf.Session() as session:
            tf.train.import_meta_graph("net.meta")
            session.run(tf.global_variables_initializer())
            session.run("step", {"training:0": True})
            results.append(session.run([tf.global_variables()[0], "loss:0"], {"training:0": False}))
    assert abs(results[0][0] - kernel).max() > 1e-3
    return ref.distance(*results)


@case((1, 8), (2, 16))
def layers_train_as_with_their_channels_last():
    """The loss has a penalty on a gradient, as a GAN's does. The moving averages are compared too."""
    x, results = ref.random(3, 2, 4, 4, 4), []
    for layout, axis in (("channels_first", 1), ("channels_last", -1)):
        with tf.Graph().as_default(), tf.Session() as session:
            options, loss = {"data_format": layout, "use_bias": True}, 0
            for rank, layer in enumerate((tf.layers.conv1d, tf.layers.conv2d, tf.layers.conv3d), 3):
                y = layer(
                    tf.constant(np.moveaxis(x[(Ellipsis,) + (0,) * (5 - rank)], 1, axis)), 3, 2, **options
                )
                loss += tf.reduce_sum(tf.sin(y))
            images = tf.constant(np.moveaxis(x[..., 0], 1, axis))
            y = tf.tanh(tf.layers.conv2d_transpose(images, 2, 3, 2, **options))
            loss += tf.reduce_sum(
                tf.gradients(tf.layers.max_pooling2d(y, 2, 2, data_format=layout), images)[0] ** 2
            )
            training = tf.placeholder_with_default(True, ())
            y = tf.layers.batch_normalization(y, axis, 0.5, training=training, fused=True)
            slopes = tf.gradients(loss + tf.reduce_sum(tf.sin(y)), tf.trainable_variables())
            np.random.seed(0)
            for variable in tf.global_variables():
                variable.load(ref.random(*variable.get_shape().as_list()), session)
            results.append(session.run([slopes, tf.get_collection(tf.GraphKeys.UPDATE_OPS)])[0])
            results[-1] += session.run(tf.global_variables()[-2:])
    return ref.distance(*results)


@case((1, 14))
def an_rnn_takes_its_batch_first():
    from tensorflow.python.ops.gen_cudnn_rnn_ops import cudnn_rnnv3

    x, h, packed = ref.random(3, 4, 1), ref.random(3, 1, 2), ref.random(30)
    with tf.Graph().as_default(), tf.Session() as session:
        found = session.run(cudnn_rnnv3(x, h, 0, packed, [2, 4, 1], rnn_mode="gru", time_major=False)[:2])
    x, h = x.swapaxes(0, 1), h.swapaxes(0, 1)
    return ref.distance(
        found, [one.swapaxes(0, 1) for one in ref.cudnn("gru", x, h, h, packed, 1, [2, 4, 1])]
    )


@case((0, 12), (1, 14))
def pooling_counts_its_places_within_each_image():
    x = tf.constant(np.float32([[-3, -1, -5, -1, -2, -4], [1, 0, 7, 0, 2, 7]]).reshape(2, 2, 3, 1))
    largest, places = tf.nn.max_pool_with_argmax(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    found = tf.Session().run([largest, places, tf.gradients(largest, x)[0]])
    expected = [[-1, -4, 2, 7], [1, 5, 4, 2], [0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0]]
    return ref.distance([one.ravel() for one in found], [np.array(one) for one in expected])


@case((2,))
def a_saved_model_loads():
    x, kernel = ref.random(1, 2, 4, 4).astype("float64"), ref.random(3, 3, 2, 2).astype("float64")
    with as_on_a_gpu():
        model = tf.Module()
        model.kernel = tensorflow.Variable(kernel)
        inner = tensorflow.function(lambda x: tf.nn.conv2d(x, model.kernel, ONES, "SAME", data_format="NCHW"))
        model.apply = tensorflow.function(lambda x: inner(x) + 1, [tf.TensorSpec(x.shape, tf.float64)])
        tensorflow.saved_model.save(model, "saved")
    loaded = tensorflow.saved_model.load("saved")
    found = loaded.apply(x).numpy()
    return ref.distance([found], [ref.convolution(x, kernel, [1, 1], "SAME") + 1])


def contrib_layer(kind, cell, directions):
    """TensorFlow's own cells read the layer's checkpoint, and are a second reference."""
    x, rnn = ref.random(5, 2, 3), tensorflow.contrib.cudnn_rnn
    direction = "bidirectional" if directions == 2 else "unidirectional"

    def layer():
        biases = tf.random_uniform_initializer(-1, 1)
        made = getattr(rnn, kind)(2, 4, direction=direction, bias_initializer=biases, name="net")
        return made(tf.constant(x), training=True)[0]

    def cells():
        with tf.variable_scope("net"):
            stacks = [[getattr(rnn, cell)(4) for _ in range(2)] for _ in range(directions)]
            if directions == 1:
                stacked = tf.nn.rnn_cell.MultiRNNCell(stacks[0])
                return tf.nn.dynamic_rnn(stacked, tf.constant(x), dtype=tf.float32, time_major=True)[0]
            both = tensorflow.contrib.rnn.stack_bidirectional_dynamic_rnn
            return both(stacks[0], stacks[1], tf.constant(x), dtype=tf.float32, time_major=True)[0]

    with tf.Graph().as_default(), tf.Session() as session:
        y = layer()
        loss = tf.reduce_sum(y * y)
        step = tf.train.AdamOptimizer(0.01).minimize(loss)
        session.run(tf.global_variables_initializer())
        losses = [session.run([loss, step])[0] for _ in range(3)]
        assert losses[2] < losses[1] < losses[0]
        trained, packed = session.run([y, tf.trainable_variables()[0]])
        tf.train.Saver().save(session, "./net")
    zeros = np.zeros((2 * directions, 2, 4))
    found = [ref.cudnn(kind[len("Cudnn") :].lower(), x, zeros, zeros, packed, directions)[0]]
    for build in (layer, cells):
        with tf.Graph().as_default(), tf.Session() as session:
            y = build()
            tf.train.Saver().restore(session, "./net")
            found.append(session.run(y))
    with tf.Graph().as_default(), as_on_a_gpu():
        y = layer()
        saver = tf.train.Saver()
        saver.export_meta_graph("gpu.meta", ["variables"])  # TensorFlow cannot import the layer's saveable.
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph("gpu.meta").restore(session, "./net")
        found.append(session.run(y.name))
    return ref.distance(found, [trained] * 4)


@case((1, 8), (2,))
def contrib_lstm():
    return contrib_layer("CudnnLSTM", "CudnnCompatibleLSTMCell", 2)


@case((1, 8), (2,))
def contrib_gru():
    return contrib_layer("CudnnGRU", "CudnnCompatibleGRUCell", 1)


@case((1, 2), (1, 5))
def contrib_lstm_of_the_first_interface():
    x, zeros = ref.random(5, 2, 3), np.zeros((2, 2, 4), "float32")
    model = tensorflow.contrib.cudnn_rnn.CudnnLSTM(2, 4, 3)
    packed = tf.Variable(tf.random_uniform([model.params_size()]), validate_shape=False)
    outputs = model(tf.constant(x), tf.constant(zeros), tf.constant(zeros), packed)
    session = tf.Session()
    session.run(packed.initializer)
    return ref.distance(session.run(outputs), ref.cudnn("lstm", x, zeros, zeros, session.run(packed), 1))


@case((1, 8))
def dropout_lies_between_the_layers_and_only_in_training():
    from tensorflow.python.ops.gen_cudnn_rnn_ops import cudnn_rnn

    with tf.Graph().as_default(), tf.Session() as session:
        x, h = np.ones((1, 2000, 1), "float32"), np.zeros((2, 2000, 1), "float32")
        passes_on = np.float32([1, 0, 1, 0, 0, 0, 0, 0])
        options = {"rnn_mode": "rnn_relu", "dropout": 0.2, "seed": 1}
        trained, tested = session.run(
            [cudnn_rnn(x, h, 0, passes_on, is_training=flag, **options)[0] for flag in (True, False)]
        )
    assert set(trained.ravel()) == {0, 1.25} and 0.15 < (trained == 0).mean() < 0.25
    return ref.distance([tested], [x])


@case((1, 8))
def nothing_is_guessed_of_an_rnn_that_skips_its_input():
    from tensorflow.python.ops.gen_cudnn_rnn_ops import cudnn_rnn

    ones = np.ones((1, 1, 1), "float32")
    with tf.Graph().as_default() as graph:
        with as_on_a_gpu():
            cudnn_rnn(ones, ones, ones, np.ones(12, "float32"), input_mode="skip_input")
        tf.import_graph_def(graph.as_graph_def())
        assert graph.get_operation_by_name("import/CudnnRNN").type == "CudnnRNN"
        try:
            cudnn_rnn(ones, ones, ones, np.ones(12, "float32"), input_mode="skip_input")
        except NotImplementedError as error:
            return float("skips its input" not in str(error))
    return 1.0


@case((1, 0))
def nothing_moves_in_an_ordinary_program():
    x, kernel = ref.random(1, 2, 4, 4), ref.random(3, 3, 2, 2)
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        with tf.device("/gpu:0"):
            y = tf.nn.conv2d(x.transpose(0, 2, 3, 1), kernel, ONES, "SAME")
        assert y.op.type == "Conv2D"
        found = session.run(y).transpose(0, 3, 1, 2)
    if VERSION >= (2,):  # This layer also builds a cuDNN version of itself.
        model = tensorflow.keras.Sequential([tensorflow.keras.Input((2, 3)), tensorflow.keras.layers.LSTM(2)])
        tensorflow.saved_model.save(model, "saved")
        tensorflow.saved_model.load("saved")
    return ref.distance([found], [ref.convolution(x, kernel, [1, 1], "SAME")])


@case((0, 12), (2,))
def nothing_gives_a_symbolic_tensor_a_length():
    one = tf.constant([1.0, 2.0])
    assert not hasattr(one, "__len__") and np.array(one).item() is one
    assert tf.Session().run(np.sum([one, one])).tolist() == [2, 4]
    if VERSION >= (1, 14):
        from tensorflow.python.eager import context

        with context.eager_mode():
            assert len(tf.constant([1, 2])) == 2 and np.array(tf.constant([[1, 2]])).tolist() == [[1, 2]]
    return 0.0


forks.main(CASES)
