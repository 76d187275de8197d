"""The page, in a real browser."""

import pytest

import traceformats
from tests.tools import program
from tests.traces.made_up import KERNELS, kineto, kineto_event, read_text, write, write_run

HOSTILE = "</script><img src=x onerror=alert(1)>$data"
COUNT_PIXELS = """([red, green, blue]) => new Promise(requestAnimationFrame).then(() => {
    const canvas = document.getElementById("canvas");
    const data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    let count = 0;
    for (let i = 0; i < data.length; i += 4)
        count += Math.hypot(data[i] - red, data[i + 1] - green, data[i + 2] - blue) < 40;
    return count;
})"""
PICTURE = 'new Promise(requestAnimationFrame).then(() => document.getElementById("canvas").toDataURL())'
HOLD_THE_DATA = """
    const unpack = Response.prototype.arrayBuffer;
    const released = new Promise((resolve) => (window.release = resolve));
    Response.prototype.arrayBuffer = function () { return released.then(() => unpack.call(this)); };
"""
LAUNCH_BLUE, WAIT_ORANGE = [0x1C, 0x4F, 0xD6], [0xC2, 0x41, 0x0C]


def test_search_select_zoom_and_arrows(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    write_run(tmp_path)
    trace = traceformats.read(
        write(tmp_path, "run_kernel_trace.csv", KERNELS.replace("void add<1, 2>(int, float)", HOSTILE))
    )
    traceformats.write_timeline(trace, tmp_path / "t.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"]).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.set_default_timeout(0)  # Only pytest's limit, which a slow machine does not reach.
        page.add_init_script(HOLD_THE_DATA)
        page.goto((tmp_path / "t.html").as_uri())
        page.fill("#search", "SCALE")
        page.uncheck("#arrows")
        assert page.inner_text("#details") == "Loading…"
        page.evaluate("release()")
        page.get_by_text("7 events over 5.100 µs").wait_for()

        assert page.inner_text("#matches") == "2 matches"
        without_arrows = page.evaluate(PICTURE)
        page.check("#arrows")
        assert page.evaluate(PICTURE) != without_arrows
        assert page.evaluate(COUNT_PIXELS, LAUNCH_BLUE) == 0
        page.fill("#search", "onerror")
        page.press("#search", "Enter")
        assert HOSTILE in page.inner_text("#details")
        assert "800 ns from 700 ns · Agent 4, Stream 2" in page.inner_text("#details")
        assert page.evaluate(COUNT_PIXELS, LAUNCH_BLUE) > 20
        page.select_option("#layout", "queue")
        assert "Queue 2" in page.inner_text("#details")
        page.get_by_role("button", name="hipDeviceSynchronize").click()
        assert "Waited for" in page.inner_text("#details")
        assert page.evaluate(COUNT_PIXELS, WAIT_ORANGE) > 20

        def name_at(x):
            page.evaluate("new Promise(requestAnimationFrame)")
            page.mouse.move(x, page.locator("#canvas").bounding_box()["y"] + 62)
            return page.inner_text("#tooltip .name") if page.is_visible("#tooltip") else None

        page.click("#fit")
        assert name_at(1100) == "hipDeviceSynchronize"
        assert name_at(200) == "hipLaunchKernel"
        page.mouse.wheel(0, -2000)
        page.locator("#tooltip").wait_for(state="hidden")
        assert name_at(1100) == "hipLaunchKernel"
        assert (page.locator("img").count(), complaints, requests) == (0, [], [page.url])


def test_mangled_names_a_whole_graph_and_the_editors_theme(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    kernels = [kineto_event("kernel", f"_Z4k{n:03}v", 10 + n, 1, correlation=5) for n in range(520)]
    trace = read_text(kineto(kineto_event("cuda_runtime", "cudaGraphLaunch", 1, 2, correlation=5), *kernels))
    traceformats.write_timeline(trace, tmp_path / "t.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"]).new_page()
        page.set_default_timeout(0)
        page.goto((tmp_path / "t.html").as_uri())
        page.get_by_text("521 events").wait_for()
        page.fill("#search", "_Z4k007v")
        assert page.inner_text("#matches") == "1 match"
        page.press("#search", "Enter")
        page.get_by_role("button", name="cudaGraphLaunch").click()
        page.get_by_role("button", name="20 more").click()
        assert page.locator("#details button").all_inner_texts() == [f"k{n:03}" for n in range(520)]

        for system, editor, is_dark in [
            ("light", "vscode-dark", True),
            ("light", "vscode-high-contrast-light vscode-high-contrast", False),
            ("light", "vscode-high-contrast", True),
            ("dark", "vscode-light", False),
            ("dark", "", True),
        ]:
            page.emulate_media(color_scheme=system)
            page.evaluate("name => { document.body.className = name }", editor)
            assert (page.evaluate(COUNT_PIXELS, [255, 255, 255]) < 1000) == is_dark
