"""The `autocast` key."""

OP = "- op : f\n  args : (Tensor x)\n  output : Tensor(out)\n"


def test_an_unknown_policy_is_a_located_error(project):
    project.expect_finding(
        f"{OP}  formula : x\n  autocast : »half\n",
        "error: expected one of low, float32, inputs, but found 'half'",
    )


def test_a_low_kernel_has_the_16_bit_dtypes_by_default(project):
    kernel = "  infer_meta :\n    func : UnchangedInferMeta\n  kernel :\n    func : f\n"
    path = project.write(f"{OP}{kernel}  autocast : low\n")
    assert "dtypes: float16, bfloat16, float32, float64" in project.run("show", "f", path).stdout
