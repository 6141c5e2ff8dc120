//! Real projects whose `setup` builds or installs something. What it made for one tree must never vouch for another.

use crate::support::{Output, Project};
use crate::{tool, use_tools};

/// Runs each agent by itself, so that no other change can be the reason for its fate.
///
/// Each of `breaking` must be refused. `good` must land, and its result must pass in a fresh clone.
fn assert_only_good_lands(project: &Project, setup: &str, gate: &str, breaking: &[(&str, &str)], good: &str) {
    let policy = format!("setup: {setup}\ngates:\n  tests: {{command: {gate}, junit: report.xml}}");
    project.policy(&policy, &[breaking, &[("good", good)]].concat());

    for (id, _) in breaking {
        let run = project.run(&[&format!("@{id}, max_attempts: 1")], &[], 1);
        assert_eq!(run.gate("baseline", "tests")["status"], "passed", "{}", run.stderr);
        run.assert_fates(&[(id, "gate")]);
        assert!(project.landed(&run).is_empty());
    }

    let run = project.run(&["@good, max_attempts: 1"], &[], 0);
    assert_eq!(run.gate("result", "tests")["tests"]["total"], 2);
    let branch = run.summary["result"]["branch"].as_str().unwrap();
    project.git(&["clone", "-q", "--branch", branch, ".", "../clone"]);
    let script = format!("cd ../clone && {setup} && {gate}");
    Output::of(project.command("sh").args(["-c", &script])).exits(0);
}

const EXTENSION: &str = r#"#include <Python.h>

static PyObject *add(PyObject *module, PyObject *arguments) {
    long a, b;
    if (!PyArg_ParseTuple(arguments, "ll", &a, &b)) return NULL;
    return PyLong_FromLong(a + b);
}

static PyMethodDef methods[] = {
    {"add", add, METH_VARARGS, NULL},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "calc", NULL, -1, methods};

PyMODINIT_FUNC PyInit_calc(void) { return PyModule_Create(&definition); }
"#;

/// A project whose `pip` installs from the pinned wheels alone.
fn python_project() -> Project {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin"]);
    project.write(".gitignore", ".venv\nbuild\n*.so\n__pycache__\n.pytest_cache\nreport.xml\n");
    std::fs::create_dir(project.repo.join("wheels")).unwrap();
    for wheel in tool("wheels").read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(wheel.path(), project.repo.join("wheels").join(wheel.file_name())).unwrap();
    }
    project
}

const PIP_INSTALL: &str = "python -m venv --without-pip .venv && \
    python -m pip --python .venv install --quiet --no-compile --no-index --find-links wheels -r requirements.txt";
const PYTEST: &str = ".venv/bin/python -m pytest --junitxml=report.xml";

#[test]
fn a_change_that_breaks_a_c_extension_is_refused() {
    let project = python_project();
    project.write("requirements.txt", "pytest\nsetuptools\n");
    project.write("calc.c", EXTENSION);
    project.write("setup.py", "from setuptools import *\nsetup(ext_modules=[Extension('calc', ['calc.c'])])\n");
    project.write("test_calc.py", "import calc\ndef test_add(): assert calc.add(2, 3) == 5\n");
    let breaking = [
        ("wrong-sum", "sed -i 's/a + b/a - b/' calc.c"),
        // The build succeeds and makes nothing, so only a library from an earlier tree could pass.
        ("not-built", r"sed -i 's/ext_modules=.*/py_modules=[])/' setup.py"),
    ];
    // The new test passes only if the library is built again.
    let good = r#"sed -i '/{"add"/{p;s/"add"/"plus"/}' calc.c
        echo 'def test_plus(): assert calc.plus(1, 1) == 2' >> test_calc.py"#;

    let setup = format!("{PIP_INSTALL} && .venv/bin/python setup.py --quiet build_ext --inplace");
    assert_only_good_lands(&project, &setup, PYTEST, &breaking, good);
}

#[test]
fn a_change_that_drops_a_needed_requirement_is_refused() {
    let project = python_project();
    project.write("requirements.txt", "pytest\ninflection\n");
    project.write("test_words.py", "import inflection\ndef test_many(): assert inflection.pluralize('ox') == 'oxen'\n");
    // pip removes nothing from an environment that it has filled before.
    let breaking = [("dropped", "sed -i /inflection/d requirements.txt")];
    let good = r#"echo roman >> requirements.txt
        printf 'import roman\ndef test_four(): assert roman.toRoman(4) == "IV"\n' > test_numbers.py"#;

    assert_only_good_lands(&project, PIP_INSTALL, PYTEST, &breaking, good);
}

const ANT_BUILD: &str = r#"<project name="shop">
  <path id="libraries"><fileset dir="lib"/></path>
  <target name="compile">
    <mkdir dir="classes"/>
    <javac srcdir="src" destdir="classes" classpathref="libraries" includeantruntime="false"/>
  </target>
  <target name="test">
    <junit fork="true" haltonfailure="true">
      <classpath><path refid="libraries"/><pathelement location="classes"/></classpath>
      <formatter type="xml"/>
      <test name="PriceTest" outfile="report"/>
    </junit>
  </target>
</project>
"#;

const PRICE_TEST: &str = "import static org.junit.Assert.assertEquals;
import org.junit.Test;

public class PriceTest {
    @Test public void addsTax() { assertEquals(120, Price.gross(100)); }
}
";

#[test]
fn a_change_that_breaks_a_java_build_is_refused() {
    let mut project = Project::empty();
    use_tools(&mut project, &["java/bin"]);
    project.set_env("JAVA_HOME", tool("java/lib/jvm").display());
    for jar in ["junit4.jar", "hamcrest.jar"] {
        project.write(&format!("lib/{jar}"), std::fs::read(tool("junit/usr/share/java").join(jar)).unwrap());
    }
    project.write(".gitignore", "classes\nreport.xml\n");
    project.write("build.xml", ANT_BUILD);
    project.write("src/Tax.java", "class Tax { static final int PERCENT = 20; }\n");
    project.write(
        "src/Price.java",
        "class Price { static int gross(int net) { return net + net * Tax.PERCENT / 100; } }\n",
    );
    project.write("src/PriceTest.java", PRICE_TEST);
    // Ant compiles only the files that changed. Beside old classes, both of these changes would build and pass.
    let breaking = [
        // javac has copied the constant into `Price.class`.
        ("wrong-constant", "sed -i s/20/30/ src/Tax.java"),
        ("deleted-class", "rm src/Tax.java"),
    ];
    let good = "sed -i 's/^class Price {/& static int free() { return 0; }/' src/Price.java
        sed -i 's/^}/@Test public void isFree() { assertEquals(0, Price.free()); } }/' src/PriceTest.java";

    assert_only_good_lands(&project, "ant -quiet compile", "ant -quiet -lib lib test", &breaking, good);
}
