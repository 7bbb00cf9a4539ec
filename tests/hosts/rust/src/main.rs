//! Runs x @ x + 1 with the crate pjrt, on the plugin that the argument names.

use pjrt::{Buffer, Client, HostBuffer, LoadedExecutable, Program, ProgramFormat, Result};

const PROGRAM: &str = "
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<2x2xf32>
  %square = stablehlo.dot %x, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = stablehlo.add %square, %one : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}";

fn values(buffer: &Buffer) -> Result<Vec<f32>> {
    match buffer.copy_to_host_sync()? {
        HostBuffer::F32(host) => Ok(host.data().to_vec()),
        other => panic!("expected f32, but read {other:?}"),
    }
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).expect("the plugin's path");
    let api = pjrt::plugin(&path).load()?;
    let client = Client::builder(&api).build()?;
    assert_eq!(client.platform_name(), "nybble");

    let program = Program::new(ProgramFormat::MLIR, PROGRAM.as_bytes());
    let executable = LoadedExecutable::builder(&client, &program).build()?;
    let x = HostBuffer::builder()
        .data([1.0f32, 2.0, 3.0, 4.0])
        .dims([2, 2])
        .build();
    let results = executable.execution(x.copy_to_sync(&client)?).run_sync()?;
    assert_eq!(values(&results[0][0])?, [8.0, 11.0, 16.0, 23.0]);

    println!("pjrt-rs computes x @ x + 1");
    Ok(())
}
