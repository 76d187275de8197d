from tests.debug.launches import line, saxpy


def test_a_pointer_is_paged_and_its_elements_can_be_set(client):
    client.start(saxpy(count=5000), [{"line": line("store"), "condition": "%r5 == 5"}])
    xs = client.children(client.scope("Parameters"))["xs"]
    assert xs["indexedVariables"] == 5000
    page = client.children(xs, filter="indexed", start=4998, count=100)
    assert [(name, one["value"]) for name, one in page.items()] == [
        ("[4998]", "4998.0"),
        ("[4999]", "4999.0"),
    ]
    client.setVariable(variablesReference=xs["variablesReference"], name="[7]", value="0.5")
    assert client.value("x[7]") == "0.5"
    lanes = client.children(client.children(client.scope("Registers"))["%rd5"])
    assert lanes["lane 9"]["indexedVariables"] == 5000 - 9


def test_a_grid_for_an_editor(client):
    client.start(saxpy(count=5), stopOnEntry=True)
    client.evaluate(expression="x[1] = nan", context="repl")
    grid = getattr(client, "warplens/grid")(expression="x 3")
    assert grid["summary"] == "2 x 3 of f32, from 0.0 to 4.0, 1 NaN"
    assert [[(one["text"], one["heat"]) for one in row] for row in grid["cells"]] == [
        [("0.0", 0), ("nan", None), ("2.0", 0.5)],
        [("3.0", 0.75), ("4.0", 1)],
    ]
