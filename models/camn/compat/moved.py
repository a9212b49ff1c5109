"""Where the contents of each released module are now, in the form that `alias_modules` takes."""

MOVED = {
    "camn.batch.labelling": """
        camn.batch.job
        Batch=camn.batch.job:LabellingJob
        Format=camn.formats.registry:FormatName
        COLLECTED=camn.compat.adapters:COLLECTED
    """,
    "camn.cancellation": "camn.system.cancellation",
    "camn.cores": "camn.system.cores",
    "camn.crf.blurring": "camn.crf.blur",
    "camn.crf.building": "camn.shapes.builder",
    "camn.crf.cache": "camn.shapes.cache",
    "camn.crf.canvas": """
        camn.inpainting.canvas
        camn.shapes.geometry
        Box=camn.shapes.geometry:Slices
    """,
    "camn.crf.compiling": "camn.crf.jit",
    "camn.crf.context": "camn.inpainting.context",
    "camn.crf.generated": "camn.shapes.generator",
    "camn.crf.holes": "camn.inpainting.pieces",
    "camn.crf.index": "camn.shapes.index",
    "camn.crf.matching": "camn.shapes.matching",
    "camn.crf.model": "camn.inpainting.model",
    "camn.crf.parameters": "camn.inpainting.options",
    "camn.crf.patches": "camn.shapes.patches",
    "camn.crf.scanning": "camn.shapes.hamming",
    "camn.crf.store": "camn.shapes.store DEFAULT=camn.shapes.store:DEFAULT_INDEX",
    "camn.crf.blas": "camn.system.blas",
    "camn.crf.threads": "camn.system.blas",
    "camn.crf.window": "camn.inpainting.window",
    "camn.datasets.layout": "camn.compat.datasets unpack=camn.datasets.tree:unpack",
    "camn.datasets.legend": "camn.datasets.class_lists camn.compat.datasets",
    "camn.datasets.masks": "camn.compat.datasets",
    "camn.files": "camn.system.files camn.system.home camn.system.fingerprints",
    "camn.hub": "camn.store.backbones",
    "camn.images.coco": "camn.formats.coco",
    "camn.images.colors": "camn.images.classes",
    "camn.images.cvat": "camn.formats.cvat",
    "camn.images.depth": """
        camn.images.scaling
        camn.images.decoding.decoded
        read_deep=camn.compat.adapters:read_deep
    """,
    "camn.images.masks": "camn.images.holes read_mask=camn.images.holes:read_hole_mask",
    "camn.images.overlays": "camn.formats.overlays",
    "camn.images.png": "camn.formats.png",
    "camn.indexing": "camn.shapes.folders",
    "camn.manifest": "camn.store.manifest camn.store.backbones Graph=camn.compat.adapters:Graph",
    "camn.metrics": "camn.evaluation.metrics",
    "camn.network.head": """
        camn.network.episodic_head
        Features=camn.network.episodic_head:FeatureBatch
        Head=camn.network.episodic_head:TrainableHead
    """,
    "camn.network.scores": "camn.network.similarity",
    "camn.preprocessing": "camn.images.preprocessing",
    "camn.recipe": "camn.training.recipe Score=camn.network.choices:ScoreFunction",
    "camn.report": "",
    "camn.report.page": "camn.training.report.page",
    "camn.report.review": "camn.training.report.review",
    "camn.runtime": "",
    "camn.runtime.cpu": "",
    "camn.runtime.cpu.editing": "camn.backends.editor Editor=camn.compat.adapters:Editor",
    "camn.runtime.cpu.graphs": """
        CpuGraphs=camn.compat.adapters:CpuGraphs
        YieldingSession=camn.backends.cpu.backend:AdaptiveSession
    """,
    "camn.runtime.cpu.precision": "camn.backends.cpu.precision",
    "camn.runtime.cpu.quantising": "camn.backends.cpu.quantisation",
    "camn.runtime.cpu.rewrites": "camn.backends.cpu.rewrites",
    "camn.runtime.cuda": "",
    "camn.runtime.cuda.batching": "camn.backends.cuda.batcher",
    "camn.runtime.cuda.finishing": """
        camn.backends.cuda.score_map
        DeviceScores=camn.backends.cuda.score_map:DeviceScoreMap
        finishing_graphs=camn.backends.cuda.score_map:score_map_graphs
    """,
    "camn.runtime.cuda.graphs": "camn.compat.adapters",
    "camn.runtime.cuda.half": "camn.compat.adapters",
    "camn.runtime.evaluation": "camn.evaluation.scoring",
    "camn.runtime.graphs": "camn.compat.adapters camn.segmentation.heads.episodic",
    "camn.runtime.record": "camn.segmentation.record",
    "camn.runtime.refining": """
        camn.segmentation.refinement
        RefinedScores=camn.segmentation.refinement:RefinedScoreMap
    """,
    "camn.runtime.results": "camn.segmentation.results",
    "camn.runtime.segmenter": "camn.segmentation.segmenter",
    "camn.runtime.sessions": "camn.backends.sessions camn.backends.devices",
    "camn.runtime.store": "camn.store.models",
    "camn.runtime.upsampling": """
        camn.backends.upsampling
        HostScores=camn.backends.upsampling:HostScoreMap
        Scores=camn.backends.protocol:ScoreMap
    """,
    "camn.training.features": """
        camn.training.feature_cache
        Batch=camn.training.feature_cache:ViewBatch
    """,
    "camn.training.tracing": "camn.training.graphs",
    "camn.training.windows": """
        Window=camn.training.crops:Crop
        draw_window=camn.training.crops:draw_crop
        window_shape=camn.training.crops:crop_shape
    """,
}
