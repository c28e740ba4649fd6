"""Attaches kerntap's agent to PyTorch when the program imports it.

`kerntap record` puts this folder first in PYTHONPATH. It runs in whichever Python the program
uses, so it needs only the standard library, and imports little until PyTorch is there.
"""

import os
import sys


def watch_modules(torch, agent):
    import ctypes
    import functools
    import weakref

    begin, end = agent.kerntap_torch_module_begin, agent.kerntap_torch_module_end
    begin.argtypes, end.argtypes = [ctypes.c_void_p, ctypes.c_char_p], [ctypes.c_void_p]
    begin.restype = end.restype = None
    compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)
    names = {}  # by id, since a module's class may override its hash, equality and listing

    def name_parts(module, path, label, seen):
        key = id(module)
        seen.add(key)
        if key not in names:
            weakref.finalize(module, names.pop, key, None).atexit = False
        names[key] = label.encode(errors="replace")
        for name, part in list(vars(module).get("_modules", {}).items()):
            if part is not None and id(part) not in seen:
                name_parts(part, f"{path}.{name}", f"{path}.{name} ({type(part).__name__})", seen)

    def before(module, _):
        if compiling():
            return
        if id(module) not in names:  # so it is outermost, and gives its parts their names
            name_parts(module, type(module).__name__, type(module).__name__, set())
        begin(id(module), names[id(module)])

    def after(module, *_):
        if not compiling():
            end(id(module))

    hooks = torch.nn.modules.module
    always = {"always_call": True} if hasattr(hooks, "_global_forward_hooks_always_called") else {}
    handles = [
        hooks.register_module_forward_pre_hook(before),
        hooks.register_module_forward_hook(after, **always),
    ]

    def remove_hooks():
        if not handles:
            return
        while handles:
            handles.pop().remove()
        for key in list(names):  # a module that compiles as it runs has lost its `after`
            end(key)

    def without_hooks(plain):
        @functools.wraps(plain)
        def trace(*arguments, **keywords):
            remove_hooks()
            return plain(*arguments, **keywords)

        return trace

    # Global hooks change what Dynamo traces, so they go before it starts.
    export = getattr(torch, "export", None)
    for owner, name in (torch, "compile"), (export, "export"), (export, "export_for_training"):
        if hasattr(owner, name):
            setattr(owner, name, without_hooks(getattr(owner, name)))


def attach(torch):
    import ctypes

    agent = ctypes.PyDLL(os.environ["KERNTAP_AGENT"])
    try:
        version = tuple(int(part) for part in torch.__version__.split(".")[:2])
        if not (1, 12) <= version < (3, 0):
            raise RuntimeError(f"kerntap knows versions 1.12 to 2.x, not {torch.__version__}")
        if agent.kerntap_torch_attach(os.fsencode(torch._C.__file__)):
            watch_modules(torch, agent)
    except Exception as error:
        agent.kerntap_torch_refuse(str(error).encode(errors="replace"))


class Finder:
    """Lets the other finders find torch, and attaches once its loader has run it."""

    def find_spec(self, name, path=None, target=None):
        if name != "torch" or "KERNTAP_AGENT" not in os.environ:
            return None
        others = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in others if finder is not self)
        spec = next(filter(None, specs), None)
        if not spec or not hasattr(spec.loader, "exec_module"):
            return spec
        run = spec.loader.exec_module

        def run_and_attach(module):
            run(module)
            if module.__name__ == "torch" and self in sys.meta_path:
                sys.meta_path.remove(self)
                attach(module)

        spec.loader.exec_module = run_and_attach
        return spec


def run_hidden_sitecustomize():
    """Steps out of the way, so that the program sees the path and the module that it would have."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.meta_path.insert(0, Finder())
run_hidden_sitecustomize()
