import subprocess
import sys

import pytest

import hpc_magic as hpc
from hpc_magic.analysis.measure import Measurement, Peaks

Figure = pytest.importorskip("matplotlib.figure", reason="needs the lab extra").Figure

NASTY = "<script>_$\\x$"


def timing(seconds, **changes):
    fields = {"kernel": "k", "device": "cuda:0", "device_name": "A GPU", "peaks": Peaks(1e12, 1e13), **changes}
    return hpc.Timing(samples=(0.9 * seconds, seconds, 1.2 * seconds), **fields)


def texts(figure):
    assert figure._repr_png_().startswith(b"\x89PNG")
    return [text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text"))]


def test_compare_draws_medians_and_speeds_beside_the_first():
    figure = hpc.compare({"naive": timing(4e-3), "tiled": timing(5e-4), "worse": timing(8e-3)})
    assert isinstance(figure, Figure)
    assert [bar.get_width() for bar in figure.axes[0].patches] == pytest.approx([4, 0.5, 8])
    assert {"naive", "4.00 ms", "500 µs, 8.00× faster", "8.00 ms, 2.00× slower"} <= set(texts(figure))


def test_a_simulators_time_is_labelled_alone_and_among_others():
    simulated = timing(1, device="cuda:sim", simulated=True, bytes=1e9, flops=1e9)
    assert "simulator time (s): median and quartiles" in texts(hpc.compare([simulated]))
    assert "b\ncuda:sim (simulator)" in texts(hpc.compare({"a": timing(1), "b": simulated}))
    assert "GFLOP/s in simulator time" in texts(hpc.roofline(simulated))


def test_roofline_puts_each_timing_under_the_measured_roof():
    figure = hpc.roofline({"copy": timing(2e-3, bytes=1e9, flops=5e8), "gemm": timing(1e-3, bytes=1e8, flops=8e9)})
    roof, copy, gemm = (line.get_xydata().tolist() for line in figure.axes[0].lines)
    assert (roof[1], copy[0], gemm[0]) == ([10, 10_000], [0.5, 250], [80, 8000])
    assert {"copy: 250 GFLOP/s, 50% of its roof", "gemm: 8,000 GFLOP/s, 80% of its roof"} <= set(texts(figure))


def test_figures_go_on_the_users_axes():
    figure, one = Figure(), timing(1, bytes=1, flops=1)
    left, right = figure.subplots(1, 2)
    assert hpc.compare([one], ax=left) is figure is hpc.roofline([one], ax=right)
    assert left.patches and right.lines


@pytest.mark.parametrize(
    ("draw", "given", "words"),
    [
        (hpc.compare, {}, "1 to 200 timings"),
        (hpc.compare, {"a": 0.5}, "'a' is a float"),
        (hpc.roofline, {"a": timing(1)}, r"launch\.timing\(bytes=\.\.\., flops=\.\.\.\)"),
        (hpc.roofline, {"a": timing(1, bytes=8, flops=0)}, "above zero"),
    ],
)
def test_what_cannot_be_drawn_is_explained(draw, given, words):
    with pytest.raises(hpc.ArgumentError, match=words):
        draw(given)


def tuning_of(count):
    trials = [
        hpc.Trial({NASTY: i % 7, "B": (i, NASTY), "fixed": 1}, "cuda:0", "ok", samples=(1e-3 * (count - i),))
        for i in range(count)
    ]
    trials.append(hpc.Trial({NASTY: 0, "B": None, "fixed": 1}, "cuda:0", "wrong", f"{NASTY}\n{NASTY}"))
    return hpc.Tuning(NASTY, NASTY, trials, 1.0)


def test_a_tuning_has_one_panel_for_each_parameter_that_varies():
    figure = tuning_of(20).plot()
    assert len(figure.axes) == 2 and "×1" in texts(figure)
    assert [len(ax.collections[0].get_offsets()) for ax in figure.axes] == [20, 20]
    assert figure.axes[0].lines[1].get_xydata().tolist() == [[19 % 7, 1]]


def test_users_text_stays_text_and_a_big_sweep_stays_small():
    one = timing(1, kernel=NASTY, device_name=NASTY, notes=(NASTY,), bytes=1, flops=1)
    for shown in (one, Measurement("x", NASTY, "gpu", 1, 1), tuning_of(20_000)):
        markup = shown._repr_html_()
        assert "<script>" not in markup and "&lt;script&gt;" in markup and len(markup) < 500_000
    assert len(repr(tuning_of(20_000))) < 2000
    assert texts(hpc.compare({NASTY: one})) and texts(hpc.roofline({f"_{NASTY}": one}))


def test_a_script_draws_without_ipython_or_a_display(tmp_path):
    script = (
        "import sys, hpc_magic as hpc; hpc.compare([hpc.Timing('k', 'd', 'n', (1.0,))]).savefig(sys.argv[1]);"
        "assert not {'IPython', 'ipywidgets', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "figure.svg"], check=True)
    assert "<svg" in (tmp_path / "figure.svg").read_text()
