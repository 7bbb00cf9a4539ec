"""`fit` and `predict` in Keras 3 on its JAX backend, checked against NumPy."""

import jax
import keras
import numpy as np
from keras import layers
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

RATE = 0.05
STEPS = 20
rng = np.random.default_rng(0)
keras.utils.set_random_seed(0)


def check_fit():
    x, y = rng.normal(size=(32, 8)), rng.normal(size=(32, 2))
    dense = [layers.Dense(16, "tanh", use_bias=False), layers.Dense(2, use_bias=False)]
    model = keras.Sequential([keras.Input((8,)), *dense])
    w1, w2 = model.get_weights()
    model.compile(keras.optimizers.SGD(RATE), "mse", jit_compile=True)
    model.fit(x, y, batch_size=len(x), epochs=STEPS, verbose=0)
    assert model.weights[0].value.device.platform == "nybble"

    for _ in range(STEPS):
        hidden = np.tanh(x @ w1)
        error = 2 * (hidden @ w2 - y) / y.size
        w1, w2 = w1 - RATE * x.T @ (error @ w2.T * (1 - hidden**2)), w2 - RATE * hidden.T @ error
    for actual, expected in zip(model.get_weights(), [w1, w2], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def check_predict():
    image = keras.Input((10, 10, 3))
    features = layers.Conv2D(8, 3, activation="relu", use_bias=False)(image)
    tokens = layers.Reshape((16, 8))(layers.MaxPooling2D()(features))
    model = keras.Model(image, layers.MultiHeadAttention(2, 4, use_bias=False)(tokens, tokens))
    images = rng.normal(size=(4, 10, 10, 3))
    actual = model.predict(images, verbose=0)

    kernel, *projections, output = model.get_weights()
    windows = sliding_window_view(images, (3, 3), axis=(1, 2))
    features = np.einsum("nyxcij,ijcf->nyxf", windows, kernel).clip(min=0)
    tokens = features.reshape(4, 4, 2, 4, 2, 8).max(axis=(2, 4)).reshape(4, 16, 8)
    q, k, v = (np.einsum("ntf,fhd->nhtd", tokens, weights) for weights in projections)
    attended = softmax(q @ k.mT / np.sqrt(4), axis=-1) @ v
    np.testing.assert_allclose(actual, np.einsum("nhtd,hdf->ntf", attended, output), atol=1e-5)


check_fit()
check_predict()
print(f"Keras {keras.__version__} fits and predicts in JAX {jax.__version__}")
