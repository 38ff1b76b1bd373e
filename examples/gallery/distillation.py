import opgen as og


@og.define
def distillation(op: og.Op) -> None:
    """The Kullback-Leibler divergence from a student's softened logits to a teacher's."""
    student, teacher = op.input("student", "*n k"), op.input("teacher", "*n k", grad=False)
    heat = op.attr("temperature", 2.0, check=og.gt(0), sample=og.ge(0.5))
    ours, theirs = (og.log_softmax(logits / heat, "k") for logits in (student, teacher))
    op.output("out", og.sum(og.exp(theirs) * (theirs - ours), "k"), "*n")
