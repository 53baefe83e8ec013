"""Accounts for every field of MjModel and MjOption, so that a new version of MuJoCo cannot add physics unnoticed.

Each field is implemented, harmless or refused. A name that ends in * stands for all that begin so, and is used only
where the whole kind of element is harmless or refused, or is derived by MuJoCo's compiler from a mesh.
"""

import fnmatch
import functools
import re
import warnings

import numpy as np

from widestep._physics.model import MjModel

# The engine does what MuJoCo does with these.
IMPLEMENTED = """
    nq nv nu nactuator nout nbody njnt ngeom nsite npair nexclude ntendon nwrap opt qpos0 qpos_spring
    body_parentid body_rootid body_weldid body_jntnum body_jntadr body_dofnum body_pos body_quat body_ipos body_iquat
    body_mass body_inertia body_invweight0 body_contype body_conaffinity
    jnt_type jnt_qposadr jnt_dofadr jnt_bodyid jnt_limited jnt_actfrclimited jnt_solref jnt_solimp jnt_pos jnt_axis
    jnt_stiffness jnt_range jnt_actfrcrange jnt_margin
    dof_bodyid dof_jntid dof_solref dof_solimp dof_frictionloss dof_armature dof_damping dof_invweight0
    geom_type geom_contype geom_conaffinity geom_condim geom_bodyid geom_priority geom_solref geom_solimp geom_size
    geom_rbound geom_pos geom_quat geom_friction geom_margin site_bodyid site_pos site_quat
    pair_dim pair_geom1 pair_geom2 pair_solref pair_solreffriction pair_solimp pair_margin pair_friction
    exclude_signature
    tendon_type tendon_num tendon_adr wrap_objid wrap_prm tendon_limited tendon_stiffness tendon_damping
    tendon_frictionloss tendon_solref_lim tendon_solimp_lim tendon_solref_fri tendon_solimp_fri tendon_range
    tendon_margin tendon_lengthspring tendon_length0 tendon_invweight0
    neq eq_obj1id eq_obj2id eq_objtype eq_active0 eq_solref eq_solimp eq_data opt.density opt.viscosity opt.wind
    geom_dataid geom_aabb hfield_size hfield_nrow hfield_ncol hfield_adr hfield_data mjDSBL_MULTICCD
    na actuator_dynprm actuator_actadr actuator_actlimited actuator_actrange actuator_actearly
    actuator_trnid actuator_gainprm actuator_biasprm actuator_damping actuator_armature actuator_group
    actuator_forcelimited actuator_forcerange actuator_ctrllimited actuator_ctrlrange actuator_gear
    body_mocapid nmocap site_type site_size nsensor nsensordata sensor_type sensor_datatype sensor_objtype sensor_objid
    sensor_reftype sensor_refid sensor_intprm sensor_dim sensor_adr sensor_cutoff opt.magnetic mjDSBL_SENSOR
    opt.timestep opt.impratio opt.gravity opt.o_margin opt.o_solref opt.o_solimp opt.o_friction opt.cone
    opt.disableflags opt.disableactuator opt.fricmix opt.solmix
    mjDSBL_CONSTRAINT mjDSBL_EQUALITY mjDSBL_FRICTIONLOSS mjDSBL_LIMIT mjDSBL_CONTACT mjDSBL_SPRING mjDSBL_DAMPER
    mjDSBL_GRAVITY mjDSBL_CLAMPCTRL mjDSBL_FILTERPARENT mjDSBL_ACTUATION mjDSBL_REFSAFE mjDSBL_EULERDAMP mjENBL_OVERRIDE
""".split()  # noqa: SIM905

# These cannot change the converged dynamics. They are, by paragraph: for drawing; names and users' data; further
# outputs; sizes and caches that follow from other fields; the solver's and the colliders' settings; and what only a
# refused feature reads. MuJoCo itself ignores a sensor's noise.
HARMLESS = """
    vis stat cam_* light_* mat_* tex_* skin_* nskin* ncam nlight nmat ntex ntexdata jnt_group geom_group geom_matid
    geom_rgba geom_castshadow site_matid site_group site_rgba tendon_matid tendon_group
    tendon_width tendon_rgba

    name_* names names_map nnames nnames_map paths npaths signature key_* nkey numeric_* nnumeric nnumericdata text_*
    ntext ntextdata tuple_* ntuple ntupledata nuser* body_user jnt_user geom_user site_user tendon_user actuator_user
    sensor_user

    sensor_needstage sensor_noise sensor_history sensor_historyadr nhistory actuator_history actuator_historyadr
    mjENBL_ENERGY mjENBL_FWDINV mjENBL_INVDISCRETE

    B_* D_* M_* mapD2M mapM2D mapM2M nB nC nD nM nJmom nJten ten_J_* bvh_* nbvh* tree_* ntree narena nbuffer njmax
    nconmax body_dofadr body_treeid body_geomnum body_geomadr body_simple body_sameframe body_subtreemass body_margin
    body_bvhadr body_bvhnum jnt_actuatorid dof_parentid dof_treeid dof_Madr dof_simplenum
    dof_M0 dof_length geom_sameframe site_sameframe pair_signature tendon_treenum tendon_treeid nemax
    mesh_* nmesh* npolygonmax hfield_pathadr nhfield*
    wrap_type actuator_ctrladr actuator_outadr actuator_acc0 actuator_length0

    opt.solver opt.jacobian opt.iterations opt.tolerance opt.ls_iterations opt.ls_tolerance opt.ccd_iterations
    opt.ccd_tolerance mjDSBL_WARMSTART mjDSBL_MIDPHASE mjDSBL_AUTORESET mjDSBL_ISLAND

    opt.noslip_tolerance mjENBL_PRIMALNOSLIP opt.sleep_tolerance opt.sdf_initpoints opt.sdf_iterations mjENBL_IPC
    jnt_actgravcomp tendon_tensionref tendon_slipadr tendon_capadr tendon_actuatorid tendon_actfrcrange
    tendon_springyield actuator_cranklength actuator_lengthrange
""".split()  # noqa: SIM905

# refusals.py refuses a model in which one of these has an effect that the engine lacks, or sensors.py its sensordata.
REFUSED = """
    opt.integrator opt.enableflags opt.noslip_iterations mjENBL_SLEEP mjENBL_DIAGEXACT mjENBL_SPECULATIVE
    mjDSBL_NATIVECCD plugin* nplugin* body_plugin geom_plugin actuator_plugin flex* nflex* nJfe efmC_perm nefmCvert
    eq_type body_gravcomp ngravcomp flg_gravcomp jnt_stiffnesspoly dof_dampingpoly actuator_dampingpoly geom_fluid
    jnt_plasticadr jnt_springyield nplastic actuator_trntype actuator_dyntype actuator_gaintype actuator_biastype
    actuator_ctrlnum actuator_ctrlspec actuator_outnum actuator_actnum actuator_delay tendon_stiffnesspoly
    tendon_dampingpoly tendon_armature tendon_capnum tendon_actfrclimited tendon_plasticadr wrap_capstan cap_tendonid
    ncap nJtenslip oct_* noct geom_adhesion pair_adhesion geom_gap pair_gap
    flg_adhesion geom_surfacevel flg_surfacevel sensor_delay sensor_interval sensor_plugin site_dataid
""".split()  # noqa: SIM905


@functools.cache
def all_fields() -> tuple[str, ...]:
    """Return the names of the installed MuJoCo's fields of MjModel and MjOption, and of its option flags."""
    import mujoco

    def properties(owner: type) -> list[str]:
        return [name for name, member in vars(owner).items() if isinstance(member, property) and name[0] != "_"]

    flags = [*mujoco.mjtDisableBit.__members__, *mujoco.mjtEnableBit.__members__]
    return (
        *properties(mujoco.MjModel),
        *(f"opt.{name}" for name in properties(mujoco.MjOption)),
        *(name for name in flags if name.startswith(("mjDSBL_", "mjENBL_"))),
    )


@functools.cache
def unknown_fields() -> tuple[str, ...]:
    """Return the fields that are in none of the three lists."""
    known = re.compile("|".join(map(fnmatch.translate, (*IMPLEMENTED, *HARMLESS, *REFUSED))))
    return tuple(name for name in all_fields() if not known.match(name))


def warn_of_unknown_fields(model: MjModel) -> None:
    """Warn if the model sets fields that came with a later MuJoCo than this widestep knows."""
    import mujoco

    def is_set(name: str) -> bool:
        if name.startswith("mjDSBL_"):
            return bool(model.opt.disableflags & getattr(mujoco.mjtDisableBit, name).value)
        if name.startswith("mjENBL_"):
            return bool(model.opt.enableflags & getattr(mujoco.mjtEnableBit, name).value)
        return bool(np.any(functools.reduce(getattr, name.split("."), model)))

    if unknown := [name for name in unknown_fields() if is_set(name)]:
        fields = f"these fields of MuJoCo {mujoco.__version__}"
        warnings.warn(f"widestep does not know {fields}, and ignores them: {', '.join(unknown)}", stacklevel=4)
