from risksets.runner.latex import format_latex_table


def test_every_special_character_is_text():
    latex = format_latex_table([["a_b", "< 5%"], ["[x] & \\input{y}", "$1 ~ 2^3 #4"]], "{High}")
    assert r"\caption{\{High\}}" in latex
    assert r"a\_b & $<$ 5\% \\" in latex
    assert r"{[}x{]} \& \textbackslash{}input\{y\} & \$1 \textasciitilde{} 2\textasciicircum{}3 \#4 \\" in latex
