import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle import inference, nn
from oarlock.paddle.static import InputSpec


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    paddle.seed(0)
    model = nn.Sequential(
        nn.Conv2D(3, 8, 3, 2, 1), nn.Hardswish(), nn.Upsample(scale_factor=2), nn.Conv2D(8, 2, 1)
    )
    folder = tmp_path_factory.mktemp("a modèl")
    paddle.jit.save(model, folder / "inference", [InputSpec([None, 3, None, None], name="image")])
    return model, folder


@pytest.fixture
def predictor(saved):
    return inference.create_predictor(inference.Config(saved[1]))


def image(*sizes):
    return np.random.default_rng(sum(sizes)).standard_normal((sizes[0], 3, *sizes[1:]), "float32")


def run(predictor, x):
    predictor.get_input_handle("image").copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def expected(saved, x):
    return saved[0](paddle.to_tensor(x)).numpy()


def test_handles_serve_at_every_size_after_one_compilation(saved, predictor, always_compile):
    given, result = predictor.get_input_handle("image"), predictor.get_output_handle("fetch_name_0")
    assert (given.shape(), given.type()) == ([-1, 3, -1, -1], inference.DataType.FLOAT32)
    inputs, found = [image(2, 16, 20), image(3, 31, 9), image(5, 12, 12), image(2, 40, 57)], []
    with oarlock.observe() as seen:
        for x in inputs:
            given.reshape(x.shape)
            given.copy_from_cpu(x)
            predictor.run()
            found.append(result.copy_to_cpu())
    assert len(seen.compilations) == 1
    for x, y in zip(inputs, found):
        np.testing.assert_allclose(y, expected(saved, x), 1e-4, 1e-5)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 2, 9), (0, 4, 4)])
def test_the_smallest_sizes_work_after_larger_ones(saved, predictor, sizes):
    run(predictor, image(4, 20, 20))
    np.testing.assert_allclose(
        run(predictor, image(*sizes)), expected(saved, image(*sizes)), 1e-4, 1e-5, strict=True
    )


@pytest.mark.parametrize("sharing", ["one predictor", "clones", "a pool"])
def test_threads_get_their_own_results(saved, predictor, sharing):
    pool = inference.PredictorPool(inference.Config(saved[1]), 6)
    own = {
        "one predictor": lambda n: predictor,
        "clones": lambda n: predictor.clone(),
        "a pool": pool.retrieve,
    }[sharing]
    inputs = [image(2, 10 + n, 30 - n) for n in range(6)]
    wanted = [expected(saved, x) for x in inputs]

    def work(n):
        mine = own(n)
        for turn in range(n, n + 40):
            np.testing.assert_allclose(run(mine, inputs[turn % 6]), wanted[turn % 6], 1e-4, 1e-5)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))


def test_one_thread_may_run_what_another_has_fed(saved, predictor):
    output = predictor.get_output_handle("fetch_name_0")
    with ThreadPoolExecutor(1) as worker:
        run(predictor, image(1, 8, 8))
        worker.submit(run, predictor, image(1, 9, 9)).result()
        for x in image(2, 10, 12), image(3, 8, 8):
            predictor.get_input_handle("image").copy_from_cpu(x)
            worker.submit(predictor.run).result()
            for found in output.copy_to_cpu(), worker.submit(output.copy_to_cpu).result():
                np.testing.assert_allclose(found, expected(saved, x), 1e-4, 1e-5)


def test_an_input_is_copied_when_it_is_given(saved, predictor):
    x = image(1, 8, 8)
    wanted = expected(saved, x)
    predictor.get_input_handle("image").copy_from_cpu(x)
    x[...] = 0
    predictor.run()
    np.testing.assert_allclose(predictor.get_output_handle("fetch_name_0").copy_to_cpu(), wanted, 1e-4, 1e-5)


def test_a_predictor_runs_in_static_mode(saved):
    wanted = expected(saved, image(1, 8, 8))
    paddle.enable_static()
    try:
        found = run(inference.create_predictor(inference.Config(saved[1])), image(1, 8, 8))
    finally:
        paddle.disable_static()
    np.testing.assert_allclose(found, wanted, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (image(1, 8, 8).astype("float64"), r"'image' must be float32\[-1, 3, -1, -1\], but it is float64"),
        (image(1, 8, 8)[0], r"'image' must be .* but it is float32\[3, 8, 8\]"),
        (image(2, 8, 8)[:, :2], r"'image' must be .* but it is float32\[2, 2, 8, 8\]"),
        (
            image(2, 0, 8),
            r"inference.json.* cannot run on 'image' of float32\[2, 3, 0, 8\]: at its operator conv2d",
        ),
        (np.array(["text"]), "'image' must be"),
    ],
)
def test_a_wrong_feed_names_the_input_and_harms_nothing(predictor, x, message):
    with pytest.raises(ValueError, match=message):
        run(predictor, x)
    assert run(predictor, image(1, 4, 4)).shape == (1, 2, 4, 4)


def test_misuse_is_explained(predictor):
    with pytest.raises(RuntimeError, match="'image' has no value yet: call copy_from_cpu"):
        predictor.run()
    with pytest.raises(RuntimeError, match=r"call run\(\) first"):
        predictor.get_output_handle("fetch_name_0").copy_to_cpu()
    with pytest.raises(ValueError, match="no input named 'x', only 'image'"):
        predictor.get_input_handle("x")


def test_a_model_is_found_in_each_way_that_paddle_takes(saved, tmp_path):
    graph, parameters = saved[1] / "inference.json", saved[1] / "inference.pdiparams"
    by_setters, from_memory = inference.Config(), inference.Config()
    by_setters.set_prog_file(graph)
    by_setters.set_params_file(parameters)
    from_memory.set_model_buffer(
        graph.read_bytes(), graph.stat().st_size, parameters.read_bytes(), parameters.stat().st_size
    )
    # As an editor on Windows would leave it.
    edited = shutil.copytree(saved[1], tmp_path / "edited")
    (edited / "inference.json").write_text(
        graph.read_text().replace("},", "},\n"), "utf-8-sig", newline="\r\n"
    )
    for config in by_setters, from_memory, inference.Config(saved[1], "inference"), inference.Config(edited):
        found = run(inference.create_predictor(inference.Config(config)), image(1, 4, 4))
        np.testing.assert_allclose(found, expected(saved, image(1, 4, 4)), 1e-4, 1e-5)


def test_a_model_that_upsamples_runs_with_onednn_switched_on(saved):
    config = inference.Config(saved[1])
    config.enable_mkldnn()
    found = run(inference.create_predictor(config), image(2, 6, 4))
    np.testing.assert_allclose(found, expected(saved, image(2, 6, 4)), 1e-4, 1e-5)
