<!-- A plain MuJoCo object, in metres. The task files beside it find it by the kind's name, rubber_duck. -->
<mujoco model="rubber_duck">
  <custom>
    <text name="names" data="yellow rubber duck, duck, toy duck"/>
  </custom>
  <default>
    <geom rgba="1 0.82 0.08 1" density="300" friction="1 0.3 0.1"/>
    <default class="paint">
      <geom contype="0" conaffinity="0" mass="0"/>
    </default>
  </default>
  <worldbody>
    <body name="duck">
      <freejoint/>
      <!-- The flat base keeps the duck upright. -->
      <geom name="base" type="box" size="0.022 0.015 0.008" pos="0 0 0.008" density="1500"/>
      <geom name="body" type="ellipsoid" size="0.037 0.026 0.021" pos="0 0 0.023"/>
      <geom name="head" type="sphere" size="0.017" pos="0.019 0 0.052"/>
      <geom name="tail" class="paint" type="capsule" size="0.007" fromto="-0.028 0 0.030 -0.039 0 0.041"/>
      <geom name="beak" class="paint" type="ellipsoid" size="0.011 0.009 0.0035" pos="0.037 0 0.049" rgba="1 0.35 0 1"/>
      <geom name="left_eye" class="paint" type="sphere" size="0.003" pos="0.030 0.009 0.058" rgba="0 0 0 1"/>
      <geom name="right_eye" class="paint" type="sphere" size="0.003" pos="0.030 -0.009 0.058" rgba="0 0 0 1"/>
    </body>
  </worldbody>
</mujoco>
