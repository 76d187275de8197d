"""Completion hides nothing that is valid. What it must hide is tested through the server."""

import re
from random import Random

from ptxsim import isa
from ptxsim.checker.document import Document
from ptxsim.editing.completion import complete
from ptxsim.editing.cursor import cursor_at
from tests.isa import generate


def test_every_register_of_every_form_is_offered():
    random, missing = Random(1), []
    lines = [generate.instruction(random, entry, form)[0] for entry, form in generate.FORMS]
    module = generate.kernel(isa.LATEST_VERSION, isa.target("sm_100a"), lines)
    document = Document("\n".join(module.trials.get(at, line) for at, line in enumerate(module.lines)))
    for at, line in module.trials.items():
        # Of a long vector, the first item stands for the rest.
        for register in re.finditer(r"(%\w+)(?:, \1\b(?=[^{]*\}))*", line):
            # The cursor stands before the name's last character.
            offers = complete(cursor_at(document, at + 1, register.end(1))).offers
            if register[1] not in [offer.text for offer in offers]:
                missing.append(line[: register.end(1)])
    assert missing == []
