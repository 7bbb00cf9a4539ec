"""x * x + 1 through pypjrt. PYPJRT_PLUGIN names the plugin."""

import array

import pypjrt

F32 = 11
PROGRAM = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<4xf32>
  %square = stablehlo.multiply %x, %x : tensor<4xf32>
  %y = stablehlo.add %square, %one : tensor<4xf32>
  return %y : tensor<4xf32>
}"""

with pypjrt.Client.create() as client, client.devices() as devices:
    x = client.buffer_from_host(array.array("f", [1, 2, 3, 4]), F32, [4], devices[0])
    (y,) = client.compile(PROGRAM)(x)
    assert array.array("f", bytes(y.to_host())).tolist() == [2, 5, 10, 17]
print("pypjrt computes x * x + 1")
