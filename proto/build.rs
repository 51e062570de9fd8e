//! Generates the protocol's code with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=fedra");
    println!("cargo:rerun-if-changed=spark");
    println!("cargo:rerun-if-changed=onnx");
    let descriptors = protox::compile(["fedra/v1/site.proto", "fedra/v1/jobs.proto"], ["."])?;
    // An event is sent as soon as it is made, so the size of its larger variant costs nothing.
    tonic_prost_build::configure()
        .bytes(".")
        .enum_attribute(".fedra.v1.JobEvent.event", "#[allow(clippy::large_enum_variant)]")
        .compile_fds(descriptors)?;
    let foreign = protox::compile(["spark/connect.proto", "onnx/model.proto"], ["."])?;
    tonic_prost_build::configure().bytes(".").build_server(false).compile_fds(foreign)?;
    Ok(())
}
