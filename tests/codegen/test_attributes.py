"""A package marks itself as generated, so that reviews fold it."""

from projects import Project, scaling


def built(root):
    project = Project(root)
    project.write("defs/double.py", scaling("double", 2))
    project.build()
    return project


def forget_attributes(project):
    lines = (project.package / "_manifest.txt").read_text().splitlines(keepends=True)
    project.write("generated/_manifest.txt", "".join(x for x in lines if ".gitattr" not in x))


def test_a_package_without_attributes_gains_them(tmp_path):
    project = built(tmp_path)
    fresh = project.files()
    assert b"* linguist-generated\n" in fresh[".gitattributes"]
    forget_attributes(project)
    (project.package / ".gitattributes").unlink()
    project.build()
    assert project.files() == fresh


def test_the_users_own_attributes_stay(tmp_path):
    project = built(tmp_path)
    forget_attributes(project)
    project.write("generated/.gitattributes", "* -diff\n")
    project.build("--check")
    project.build()
    assert project.files()[".gitattributes"] == b"* -diff\n"
