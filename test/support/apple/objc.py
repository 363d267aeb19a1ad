"""Objects, their references and their messages, each of which is held to Apple's declaration.

A method is a function marked with its selector and its types in Objective-C's encoding: first the
result's, and then the arguments'. `*` is a C string and `{` an MTLSize.
"""

import re
import shutil
import struct
from pathlib import Path

import numpy as np

CLASSES, SIGNATURES = {}, {}
_OWNING = re.compile(r"(new|alloc|init)(?![a-z])")


def method(selector, types):
    def mark(function):
        assert SIGNATURES.setdefault(selector, types) == types
        function.selector = selector
        return function

    return mark


class Rejected(Exception):
    """The method returns nil, with this in its NSError."""


class Object:
    """A class is an instance too, on which `new` and the like are called."""

    def __init_subclass__(cls):
        CLASSES[cls.__name__] = cls

    def __init__(self, system, **fields):
        self.system, self.references, self.address = system, 0, None
        self.__dict__.update(fields)

    def dealloc(self):
        pass

    @method("new", "@")
    def new(self):
        return type(self)(self.system)

    @method("alloc", "@")
    def alloc(self):
        return type(self)(self.system)

    @method("isKindOfClass:", "B@")
    def is_kind_of(self, other):
        return isinstance(self, type(other))

    def find(self, selector):
        methods = (getattr(self, name) for name in dir(type(self)))
        return next((x for x in methods if getattr(x, "selector", None) == selector), None)


class System:
    """What a process finds behind dlopen. `memory.view(address, size)` gives its bytes."""

    def __init__(self, memory):
        self.memory, self.selectors, self.objects, self.pools = memory, [], {}, []
        self.lasting, self.rejections, self.log = {}, {}, []
        self.has_metal = self.has_ane = True
        self.edit_source = str

    def leaks(self):
        assert not self.pools
        return [
            type(x).__name__
            for x in self.objects.values()
            if x.references and x not in self.lasting.values()
        ]

    def text_at(self, address):
        text = b""
        while 0 not in text:
            text += self.memory.view(address + len(text), 64 - (address + len(text)) % 64).tobytes()
        return text[: text.index(0)].decode()

    def call(self, name, *words):
        """A function of libobjc's or of a framework's."""
        match name:
            case "objc_getClass":
                return self._lasting(name := self.text_at(words[0]), CLASSES[name])
            case "sel_registerName":
                self.selectors.append(self.text_at(words[0]))
                return len(self.selectors)
            case "objc_autoreleasePoolPush":
                self.pools.append([])
                return len(self.pools)
            case "objc_autoreleasePoolPop":
                assert words[0] == len(self.pools), "pools are popped out of order"
                for each in self.pools.pop():
                    self.release(each)
            case "objc_retain":
                return words[0] and self.retain(self._object(words[0])).address
            case "objc_autorelease":
                self.pools[-1].append(self._object(words[0]))
                return words[0]
            case "objc_release":
                self.release(self._object(words[0]))
            case "MTLCreateSystemDefaultDevice":
                return self.has_metal and self._lasting("GPU", CLASSES["MTLDevice"])
            case "MLAllComputeDevices":
                kinds = ["MLCPUComputeDevice", *["MLNeuralEngineComputeDevice"] * self.has_ane]
                return self._returned(
                    CLASSES["NSArray"](self, items=[CLASSES[x](self) for x in kinds]), False
                )
            case _:
                raise AssertionError(f"{name} is not emulated")

    def send(self, receiver, selector, words, next_size):
        """`words` yields the arguments, and `next_size` takes an MTLSize as this CPU passes one."""
        selector, receiver = self.selectors[selector - 1], self._object(receiver)
        if receiver is None:
            return 0
        function = receiver.find(selector)
        assert function, f"{type(receiver).__name__} lacks {selector}"
        result, *types = re.findall(r"\^?.", SIGNATURES[selector])
        arguments = [next_size() if x == "{" else self._argument(x, next(words)) for x in types]
        error = arguments.pop() if types[-1:] == ["^@"] else None
        self.log.append(selector)
        try:
            if error is not None and selector in self.rejections:
                raise Rejected(self.rejections[selector])
            value = function(*arguments)
        except Rejected as rejection:
            if error:
                address = self._returned(CLASSES["NSError"](self, text=str(rejection)), False)
                self.memory.view(error, 8)[:] = np.frombuffer(struct.pack("<Q", address), np.uint8)
            value = None
        if selector.startswith("init"):  # which takes over the receiver's reference
            return receiver.address if value else self.release(receiver)
        return self._returned(value, _OWNING.match(selector)) if result == "@" else value

    def retain(self, each):
        if each.address is None:
            each.address = 0x1000 + 16 * len(self.objects)
            self.objects[each.address] = each
        each.references += 1
        return each

    def release(self, each):
        if each is not None:
            assert each.references, f"an {type(each).__name__} is released too often"
            each.references -= 1
            if not each.references:
                each.dealloc()

    def _lasting(self, name, kind):
        if name not in self.lasting:
            self.lasting[name] = self.retain(kind(self))
        return self.lasting[name].address

    def _object(self, address):
        found = self.objects[address] if address else None
        assert not found or found.references, f"an {type(found).__name__} is used after its release"
        return found

    def _argument(self, type_, word):
        if type_ == "B":
            assert word % 256 < 2
            return bool(word % 256)
        assert type_ not in "Qq" or word < 2**48, "a pointer or garbage, where a number belongs"
        return {"@": self._object, "*": self.text_at}.get(type_, int)(word)

    def _returned(self, each, is_owned):
        if each is None:
            return 0
        if not is_owned:
            assert self.pools, "an object is autoreleased with no pool"
            self.pools[-1].append(each)
        return self.retain(each).address


class NSString(Object):
    @method("stringWithUTF8String:", "@*")
    def of(self, text):
        return NSString(self.system, text=text)

    @method("UTF8String", "*")
    def utf8(self):
        return self.system.memory.put(self.text.encode() + bytes(64))


class NSError(Object):
    code = 1

    @method("localizedDescription", "@")
    def description(self):
        return NSString(self.system, text=self.text)

    @method("code", "q")
    def get_code(self):
        return self.code


class NSNumber(Object):
    @method("numberWithInteger:", "@q")
    def of(self, number):
        return NSNumber(self.system, number=number)

    @method("integerValue", "q")
    def value(self):
        return self.number


class NSArray(Object):
    @method("count", "Q")
    def count(self):
        return len(self.items)

    @method("objectAtIndex:", "@Q")
    def at(self, index):
        return self.items[index]


class NSMutableArray(NSArray):
    @method("array", "@")
    def empty(self):
        return NSMutableArray(self.system, items=[])

    @method("addObject:", "v@")
    def add(self, item):
        self.items.append(item)


class NSMutableDictionary(Object):
    @method("dictionary", "@")
    def empty(self):
        return NSMutableDictionary(self.system, items={})

    @method("setObject:forKey:", "v@@")
    def set(self, value, key):
        assert value is not None
        self.items[key.text] = value


class NSURL(Object):
    @method("fileURLWithPath:", "@@")
    def of(self, path):
        return NSURL(self.system, path=Path(path.text))


class NSFileManager(Object):
    @method("defaultManager", "@")
    def default(self):
        return self

    @method("moveItemAtURL:toURL:error:", "B@@^@")
    def move(self, source, target):
        assert not target.path.exists()
        return bool(shutil.move(source.path, target.path))

    @method("removeItemAtURL:error:", "B@^@")
    def remove(self, url):
        if not url.path.exists():
            raise Rejected("no such file")
        shutil.rmtree(url.path)
        return True
