import pytest

from tests.support.cli import moorage_process


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ([], "name at least one member"),
        (["--member=east"], "'east' is not NAME=KUBECONFIG[#CONTEXT]"),
        (["--member=east=a", "--member=east=b"], "names 'east' twice"),
        (["--member=east=absent.yaml"], "absent.yaml: No such file"),
    ],
)
def test_a_bad_member_is_bad_usage(tmp_path, options, problem):
    ran = moorage_process("watch", *options, env={"MOORAGE_STATE_DIR": str(tmp_path)}, cwd=tmp_path)
    assert ran.status == 2
    assert problem in ran.stderr
