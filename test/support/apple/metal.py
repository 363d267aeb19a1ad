"""Metal's objects. A command buffer does nothing until it is waited for, as on a slow GPU."""

import occ
from support.apple.objc import NSError, NSString, Object, Rejected, method
from support.apple.shaders import Shader

_PAGE = 16384


class MTLCompileOptions(Object):
    has_fast_math = True

    @method("setFastMathEnabled:", "vB")
    def set_fast_math(self, is_on):
        self.has_fast_math = is_on


class MTLDevice(Object):
    @method("name", "@")
    def get_name(self):
        return NSString(self.system, text="Stand-in")

    @method("supportsFamily:", "Bq")
    def supports(self, family):
        return 1001 <= family <= 1007

    @method("newCommandQueue", "@")
    def new_queue(self):
        return MTLCommandQueue(self.system)

    @method("newBufferWithBytesNoCopy:length:options:deallocator:", "@^vQQ@")
    def new_buffer(self, address, length, options, deallocator):
        assert length and not (address % _PAGE or length % _PAGE or options or deallocator)
        return MTLBuffer(self.system, bytes=self.system.memory.view(address, length))

    @method("newLibraryWithSource:options:error:", "@@@^@")
    def new_library(self, source, options):
        assert not options.has_fast_math
        try:
            return MTLLibrary(self.system, shader=Shader(self.system.edit_source(source.text)))
        except occ.OccError as error:
            raise Rejected(error.message) from None

    @method("newComputePipelineStateWithFunction:error:", "@@^@")
    def new_pipeline(self, function):
        return MTLComputePipelineState(self.system, shader=function.shader)


class MTLBuffer(Object):
    pass


class MTLFunction(Object):
    pass


class MTLLibrary(Object):
    @method("newFunctionWithName:", "@@")
    def new_function(self, name):
        return (
            MTLFunction(self.system, shader=self.shader) if name.text == self.shader.name else None
        )


class MTLComputePipelineState(Object):
    @method("maxTotalThreadsPerThreadgroup", "Q")
    def most_threads(self):
        return 1024

    @method("threadExecutionWidth", "Q")
    def lanes(self):
        return 32


class MTLCommandQueue(Object):
    @method("commandBuffer", "@")
    def command_buffer(self):
        return MTLCommandBuffer(self.system, launches=[], state=0, is_encoding=False)


class MTLCommandBuffer(Object):
    @method("computeCommandEncoder", "@")
    def encoder(self):
        assert not (self.is_encoding or self.state)
        self.is_encoding = True
        return MTLComputeCommandEncoder(self.system, commands=self, bound={})

    @method("commit", "v")
    def commit(self):
        assert not (self.is_encoding or self.state)
        self.state = 2

    @method("waitUntilCompleted", "v")
    def wait(self):
        assert self.state == 2
        self.state = 5 if "commit" in self.system.rejections else 4
        for shader, bound, grid, threads in self.launches * (self.state == 4):
            assert all(owner is None or owner.references for owner, _ in bound.values())
            shader.run({slot: data.ctypes.data for slot, (_, data) in bound.items()}, grid, threads)

    @method("status", "Q")
    def status(self):
        return self.state

    @method("error", "@")
    def error(self):
        return NSError(self.system, text=self.system.rejections["commit"])

    @method("GPUStartTime", "d")
    def start(self):
        return 1.0

    @method("GPUEndTime", "d")
    def end(self):
        return 1.001


class MTLComputeCommandEncoder(Object):
    def dealloc(self):
        assert self.commands is None, "an encoder is released before it has ended"

    @method("setComputePipelineState:", "v@")
    def set_pipeline(self, pipeline):
        self.shader = pipeline.shader

    @method("setBuffer:offset:atIndex:", "v@QQ")
    def set_buffer(self, buffer, offset, slot):
        assert slot < 31 and offset % 16 == 0 and offset < len(buffer.bytes)
        self.bound[slot] = buffer, buffer.bytes[offset:]

    @method("setBytes:length:atIndex:", "v^vQQ")
    def set_bytes(self, address, length, slot):
        assert slot < 31 and length <= 4096
        self.bound[slot] = None, self.system.memory.view(address, length).copy()

    @method("dispatchThreadgroups:threadsPerThreadgroup:", "v{{")
    def dispatch(self, grid, threads):
        assert min(grid) > 0 and grid[2] == 1 and threads[1:] == [1, 1] and 0 < threads[0] <= 1024
        bound = {slot: self.bound[slot] for slot in self.shader.slots}
        assert {slot: bool(owner) for slot, (owner, _) in bound.items()} == self.shader.slots
        self.commands.launches.append((self.shader, bound, grid[:2], threads[0]))

    @method("endEncoding", "v")
    def end(self):
        self.commands.is_encoding, self.commands = False, None
