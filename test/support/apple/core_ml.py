"""Core ML's objects. coremltools reads and type-checks a package, and mil.py runs it."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from support.apple.objc import NSURL, NSArray, NSNumber, Object, Rejected, method

_FLOAT16 = 0x10010


class MLCPUComputeDevice(Object):
    pass


class MLNeuralEngineComputeDevice(Object):
    pass


class MLModelConfiguration(Object):
    units = 2

    @method("setComputeUnits:", "vq")
    def set_units(self, units):
        self.units = units


class MLModel(Object):
    @method("compileModelAtURL:error:", "@@^@")
    def compile(self, url):
        from support.apple.mil import load_package

        load_package(url.path)
        compiled = Path(tempfile.mkdtemp(), "model.mlmodelc")
        return NSURL(self.system, path=Path(shutil.copytree(url.path, compiled)))

    @method("modelWithContentsOfURL:configuration:error:", "@@@^@")
    def load(self, url, configuration):
        from support.apple.mil import load_package

        assert url.path.suffix == ".mlmodelc" and configuration.units == 3
        if not (url.path / "Manifest.json").is_file():
            raise Rejected("the model is damaged")
        return MLModel(self.system, function=load_package(url.path))

    @method("predictionFromFeatures:error:", "@@^@")
    def predict(self, provider):
        from support.apple.mil import interpret

        results = interpret(self.function, {k: x.array.read() for k, x in provider.items.items()})
        items = {k: MLFeatureValue(self.system, array=self._padded(x)) for k, x in results.items()}
        return MLDictionaryFeatureProvider(self.system, items=items)

    def _padded(self, array):
        """Rows start on multiples of 64 bytes, as the Neural Engine's do."""
        width = array.shape[-1]
        rows = np.full((*array.shape[:-1], width + 32 - width % 32), np.nan, np.float16)
        rows[..., :width] = array
        address, steps = self.system.memory.put(rows.tobytes()), [n // 2 for n in rows.strides]
        return MLMultiArray(self.system, data=address, sizes=array.shape, steps=steps)


class MLMultiArray(Object):
    @method("initWithDataPointer:shape:dataType:strides:deallocator:error:", "@^v@q@@^@")
    def init(self, data, shape, type_, strides, deallocator):
        assert type_ == _FLOAT16 and not deallocator and data % 2 == 0
        self.sizes, self.steps = ([x.number for x in each.items] for each in (shape, strides))
        self.data = data
        return self

    def read(self):
        reach = 1 + int(np.dot(np.subtract(self.sizes, 1), self.steps))
        flat = self.system.memory.view(self.data, 2 * reach).view(np.float16)
        return np.lib.stride_tricks.as_strided(flat, self.sizes, np.multiply(self.steps, 2)).copy()

    def _numbers(self, numbers):
        return NSArray(self.system, items=[NSNumber(self.system, number=n) for n in numbers])

    @method("dataType", "q")
    def data_type(self):
        return _FLOAT16

    @method("shape", "@")
    def shape(self):
        return self._numbers(self.sizes)

    @method("strides", "@")
    def strides(self):
        return self._numbers(self.steps)

    @method("dataPointer", "^v")
    def data_pointer(self):
        return self.data


class MLFeatureValue(Object):
    @method("featureValueWithMultiArray:", "@@")
    def of(self, array):
        assert isinstance(array, MLMultiArray)
        return MLFeatureValue(self.system, array=array)

    @method("multiArrayValue", "@")
    def value(self):
        return self.array


class MLDictionaryFeatureProvider(Object):
    @method("initWithDictionary:error:", "@@^@")
    def init(self, dictionary):
        self.items = dictionary.items
        return self

    @method("featureValueForName:", "@@")
    def named(self, name):
        return self.items.get(name.text)
